"""The CmdStan engine, which calls CmdStanPy in the worker process. See `adapter`."""
