"""The machine's limit for a job, as a process: move its bytes and do its matrix products, no more.

Usage: floor.py JSON, with the keys
  read: files to read; inflate: files whose `tas` chunks are also inflated;
  syrk: [steps, cells] pairs; gemm: [rows, inner, columns, dtype] lists;
  scratch: bytes to write and read back; write: bytes to write; output: where.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import deflate
import h5py
import numpy as np
from harness import THREADS

PIECE = 8_000_000
COLUMNS = 4096


def read(path: str) -> None:
    size = os.path.getsize(path)
    with open(path, "rb", buffering=0) as file, ThreadPoolExecutor(THREADS) as pool:

        def share(first: int) -> None:
            buffer = bytearray(PIECE)
            for offset in range(first * PIECE, size, THREADS * PIECE):
                os.preadv(file.fileno(), [buffer], offset)

        list(pool.map(share, range(THREADS)))


def inflate(path: str) -> None:
    chunks: list = []
    with h5py.File(path) as file:
        file["tas"].id.chunk_iter(chunks.append)
        size = 4 * int(np.prod(file["tas"].chunks))
    with open(path, "rb", buffering=0) as file, ThreadPoolExecutor(THREADS) as pool:

        def one(chunk) -> None:
            deflate.zlib_decompress(os.pread(file.fileno(), chunk.size, chunk.byte_offset), size)

        list(pool.map(one, chunks))


def write(path: str, size: int) -> None:
    piece = os.urandom(PIECE)
    with open(path, "wb", buffering=0) as file:
        for _ in range(size // PIECE):
            file.write(piece)


def multiply(left: np.ndarray, right: np.ndarray, times: float) -> None:
    """Each thread multiplies its own blocks, which is faster than a threaded BLAS."""
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda _: (left @ right).shape, range(round(times))))


def main(job: dict) -> None:
    rng = np.random.default_rng(0)
    for path in job.get("read", ()):
        read(path)
    for path in job.get("inflate", ()):
        inflate(path)
    if job.get("scratch"):
        write(job["output"], job["scratch"])
        read(job["output"])
        os.remove(job["output"])
    for steps, cells in job.get("syrk", ()):
        block = rng.random((steps, COLUMNS))
        multiply(block, block.T, cells / COLUMNS)
    for rows, inner, columns, dtype in job.get("gemm", ()):
        deep, wide = min(inner, COLUMNS), min(columns, COLUMNS)
        left, right = rng.random((rows, deep), dtype), rng.random((deep, wide), dtype)
        multiply(left, right, inner / deep * columns / wide)
    write(job["output"], job.get("write", 0))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
