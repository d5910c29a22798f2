"""What release 67e3fc3 offers, which every later release has to keep. Later ones may add to it and reword it.

lockgen is reached only through its command line and `lockgen.api`, except in `test_shipped_round_trip.py`.
`data/` was written by that release: never edit it to make a test pass. To pin more, install that commit in a
venv and run

    RECORD_WITH=VENV/bin/python pytest tests/released/record.py
    RECORD_WITH=VENV/bin/python pytest tests/released
"""
