"""The exercises of each notebook. These files hold the solutions, so read them last."""
