"""Ray itself: starting or joining it, placing workers, the actor pool and Tune trials."""
