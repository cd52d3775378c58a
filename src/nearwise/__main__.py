"""``python -m nearwise`` is the ``nearwise`` command."""

from nearwise._cli.main import main

if __name__ == "__main__":
    main()
