"""What each problem is about, as data. The module of the same name in report/causes words it."""
