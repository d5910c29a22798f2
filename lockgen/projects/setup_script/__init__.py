"""Works out what a setup.py would pass to setup(), from its syntax tree. None of it is executed."""
