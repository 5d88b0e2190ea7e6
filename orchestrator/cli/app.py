"""The commands, and the exit status of each kind of ending."""

import gc
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from fairtrain.errors import InputError
from orchestrator.cli import data, evaluate, results, study
from orchestrator.errors import ExecutionError

app = App(
    name="orchestrator",
    help="Fair face recognition studies, from one YAML file to ablation tables.",
    version=lambda: version("fair-face-orchestrator"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
data_app = App(name="data", help="Inspect or label a data set.")
for command in (
    study.run,
    study.plan,
    study.init,
    study.schema,
    results.status,
    results.report,
    results.export,
    results.versions,
    results.forget,
    results.gc,
    evaluate.evaluate,
):
    app.command(command)
data_app.command(data.inspect)
data_app.command(data.annotate)
app.command(data_app)


def execute(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status: 1 if work failed, and 2 for bad input."""
    try:
        return int(app(list(arguments), exit_on_error=False) or 0)
    except CycloptsError:
        return 2
    except InputError as error:
        return _complain(str(error), 2)
    except (ExecutionError, OSError) as error:
        return _complain(str(error), 1)
    except KeyboardInterrupt:
        return _complain("Interrupted. Repeat the command to go on from the last checkpoints.", 130)


def _complain(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


def main() -> None:
    gc.set_threshold(50_000)  # imports and plans make many objects, and little garbage
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    status = execute(sys.argv[1:])
    gc.freeze()  # or the interpreter scans all of torch for garbage on its way out
    sys.exit(status)
