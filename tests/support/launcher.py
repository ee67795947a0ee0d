"""Starts many climens processes quickly, by forking one that has loaded its libraries.

Each line of stdin is a job in JSON, and is answered by a line on stdout. A signal sent to such a
process falls in its work, where one sent to a new process would mostly fall in its imports.
"""

import json
import os
import resource
import sys
import tempfile
import time

from climens.cli.main import build_app, main


def child(job, errors):
    os.dup2(errors.fileno(), 2)
    sys.argv = ["climens", *job["words"]]
    if "largest_file" in job:
        resource.setrlimit(resource.RLIMIT_FSIZE, (job["largest_file"],) * 2)
    try:
        main()
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    os._exit(99)


def launch(job):
    if job.get("is_warm_up"):
        build_app()(job["words"], standalone_mode=False)
        return {}
    with tempfile.TemporaryFile("w+") as errors:
        start = time.monotonic()
        if not (process := os.fork()):
            child(job, errors)
        if "signal" in job:
            time.sleep(job["delay"])
            os.kill(process, job["signal"])
        status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        errors.seek(0)
        return {"status": status, "seconds": time.monotonic() - start, "errors": errors.read()}


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for line in sys.stdin:
        print(json.dumps(launch(json.loads(line))), file=answers, flush=True)
