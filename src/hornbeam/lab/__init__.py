"""A page on which an ensemble is built one member at a time.

The page sends *settings* and gets a *view*, which holds every number and sentence that it draws.
Settings name a *problem* (training and test points) and a *learner*; a *run* is the one fitted to
the other. A *step* counts members, or the levels of a lone tree. A *rival* is a second learner,
whose test error is drawn beside the first's.
"""
