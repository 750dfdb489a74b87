pytest_plugins = ["rig_fixtures"]
