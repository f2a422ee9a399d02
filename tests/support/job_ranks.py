"""One of two ranks that do a list of a sweep's jobs with DeepSpeed, as Ray's ranks would.

Usage: python -m support.job_ranks RANK JOBS_FILE SOCKET_FD PORT
"""

import gc
import pickle
import socket
import sys
from pathlib import Path

import torch

from oodsweep.core.storage.store import Store
from oodsweep.core.training.sharded import ShardedEngine, join_ranks
from oodsweep.sweeps.cluster.worker import run_rank


def main(rank, file, descriptor, port):
    server = socket.socket(fileno=descriptor) if rank == 0 else None
    join_ranks(rank, 2, "127.0.0.1", port, torch.device("cpu"), server)
    gc.freeze()  # As in a real rank.
    for job, location in pickle.loads(file.read_bytes()):
        run_rank(job, Store(location), lambda share: None)
        ShardedEngine.any_rank(False)  # Rank 0 has written.


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
