"""What Python code imports, and whether a stack provides it, found without running any of it.

    with Reader(store) as reader:
        stack = [reader.release(name, WheelFiles(fetch, size, sha256), requires=dependencies), ...]
        report = walk(stack, requested=["diffusers"], python=(3, 11), suspect=provider_is_newer)
        for need in report.unmet:
            provides(older_provider, need.module, need.name)
            still_needs(newer_importer, need)

`files` and `wheel` hold the kinds of distribution, `release` reads and caches them, and `walk` answers the questions.
Where a module cannot be known the answer is UNKNOWN, which is never a fault: a false alarm is worse than a miss.
"""
