"""The entry point. It imports nothing until an interrupt can be caught."""

_INTERRUPTED = 130


def main() -> None:
    try:
        from lockgen.cli.main import main as run

        run()
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None


if __name__ == "__main__":
    main()
