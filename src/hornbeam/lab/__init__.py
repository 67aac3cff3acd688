"""A page on which an ensemble is built one tree at a time.

The page sends *settings* and gets a *view*, which holds every number and sentence that it draws.
Settings name a *problem* (training and test points) and a *learner*; a *run* is that learner fitted
to that problem. A *step* counts trees or rounds, or the levels of a single tree. A second, *pinned*
learner may have its test error drawn beside the first's.
"""
