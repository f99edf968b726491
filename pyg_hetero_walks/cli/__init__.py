"""The `hetero-walks` command. Each subcommand's module is imported only once it is chosen."""

from collections.abc import Sequence
from importlib import import_module

from .arguments import parser
from .terminal import tell


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    try:
        import_module(f".{args.command}", __name__).run(args)
    except BrokenPipeError:
        return 141
    except (ValueError, OSError) as error:
        tell(error)
        return 1
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
    return 0
