"""What every terminal command needs: an engine, and one way to end."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable

from handrail.agent.engine import Engine
from handrail.agent.options import Options
from handrail.agent.wording import visible
from handrail.errors import SetupError
from handrail.store.home import Home


def with_engine(command: Callable[[Engine], int], options: Options, data_dir: str | None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
    home = Home.find() if data_dir is None else Home.find().keeping_in(data_dir)
    engine = Engine(home, options)
    try:
        if data_dir is not None and not home.database_file.exists():
            raise SetupError(f"There are no conversations in {data_dir}.")
        return command(engine)
    except SetupError as error:
        print(f"handrail: {visible(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        # A second interrupt ends the process at once. The log is mended when it is next opened.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
        engine.close()
        gc.freeze()  # Or Python spends half a second collecting the SDK on its way out.
