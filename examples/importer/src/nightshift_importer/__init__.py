"""Teaches `tallystick import` the log of an invented harness, which writes one job a line."""

from datetime import datetime

from tallystick.importers import Call, Reader, Result, Run, Usage


class Nightshift(Reader):
    name = "Nightshift"

    @staticmethod
    def recognises(record):
        return "nightshift_job" in record

    def read(self, record):
        run = Run(self.log, record["nightshift_job"])
        run.model = record["model"]
        run.advance(round(datetime.fromisoformat(record["started"]).timestamp() * 1_000_000))
        run.start("nightshift", record["goal"])
        for step in record["steps"]:
            run.spend(Usage(input=step["tokens_in"], output=step["tokens_out"]))
            result = Result(step["output"], exit_code=step["status"])
            run.did(Call("bash", {"command": step["command"]}), result)
        run.finish("delivered" if record["answer"] else "failed", record["answer"])
        run.close()
