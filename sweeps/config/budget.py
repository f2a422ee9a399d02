"""The `budget` section of a study."""

from pydantic import Field

from oodsweep.core.schema import Schema


class Budget(Schema):
    hours: float | None = Field(
        None, gt=0, description="Stops each run in this time, with every curve's first seeds done."
    )
    price: float | None = Field(
        None, ge=0, description="Of an hour of the whole machine or cluster, for `plan`."
    )
