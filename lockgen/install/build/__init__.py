"""Source builds: the locked toolchain, a build that resumes, and the cache of built wheels."""
