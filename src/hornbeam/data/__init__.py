"""From what users hold to features, codes and targets."""
