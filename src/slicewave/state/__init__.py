"""`NetworkState`, and the algorithms that change it: admission, migration and restoration."""
