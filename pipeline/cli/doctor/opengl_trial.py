"""Starts Qt and OpenGL as the viewer does, and prints what would draw."""

import sys

from PyQt6.QtGui import QOffscreenSurface, QOpenGLContext
from vispy.gloo import gl

from pipeline.errors import PipelineError
from pipeline.viewer.app import check_display


def describe() -> str:
    check_display()
    surface, context = QOffscreenSurface(), QOpenGLContext()
    surface.create()
    if not (context.create() and context.makeCurrent(surface)):
        raise PipelineError("this display gives no usable OpenGL context")
    return f"OpenGL {gl.glGetParameter(gl.GL_VERSION)}, drawn by {gl.glGetParameter(gl.GL_RENDERER)}"


if __name__ == "__main__":
    try:
        print(describe())
    except PipelineError as error:
        sys.exit(str(error))
