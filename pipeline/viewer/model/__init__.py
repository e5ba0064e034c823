"""What the user has chosen to see, and what the hub last said, as plain values.

Nothing here touches a window or waits for a hub. It imports no other part of the viewer: `ViewState` is
given the kinds of pane, and names their class only as a type.
"""
