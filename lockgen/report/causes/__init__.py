"""The wording of each cause. A module here has `word`, for the module of the same name in model/causes."""
