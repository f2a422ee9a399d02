"""What a trial reserves on the cluster."""

from pydantic import Field

from oodsweep.core.schema import Schema


class Resources(Schema):
    """For each of the engine's workers."""

    cpu: float = Field(1, gt=0, description="Cores, which is also the number of threads.")
    gpu: float | None = Field(
        None, ge=0, le=1, description="A GPU or a fraction of one; 1 if the cluster has any."
    )
    memory: float | None = Field(
        None, gt=0, description="GiB of that GPU, or of RAM, for the warning that `plan` gives."
    )
