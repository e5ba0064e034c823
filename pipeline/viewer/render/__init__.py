"""From the model to pixels: `arrange` makes a Scene, `compose` a Drawing, and `canvas` puts it on screen.

It imports `model`, and reaches each pane's kind through the state. Only `canvas` imports Qt and vispy.
"""
