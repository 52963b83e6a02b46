"""`python -m lexdraw`."""

from lexdraw.cli.main import main

raise SystemExit(main())
