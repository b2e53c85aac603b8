collect_ignore = ["suite"]  # it takes a cluster and minutes, so it runs only when it is named
