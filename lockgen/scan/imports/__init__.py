"""What Python code imports, and whether a stack provides it, found without running any of it.

`stack` is the way in. `files` and `wheel` hold the kinds of distribution, `release` reads and caches them, `walk`
follows the imports, and `history` bisects the index. Where a module cannot be known the answer is UNKNOWN, which is
never a fault: a false alarm is worse than a miss.
"""
