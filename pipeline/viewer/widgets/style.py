"""A theme, as Qt's widgets take it."""

from __future__ import annotations

from PyQt6.QtGui import QColor, QFont, QIcon, QPalette, QPixmap
from PyQt6.QtWidgets import QApplication

from pipeline.viewer.render.drawing import Colour
from pipeline.viewer.render.theme import FONT_PT, Theme, css

Role = QPalette.ColorRole


def apply_theme(theme: Theme) -> None:
    QApplication.setStyle("Fusion")
    font = QApplication.font()
    font.setPixelSize(FONT_PT)
    QApplication.setFont(font)
    palette = QPalette(QColor(*theme.control), QColor(*theme.background))
    colours = {
        theme.text: (Role.WindowText, Role.Text, Role.ButtonText, Role.ToolTipText),
        theme.dim_text: (Role.PlaceholderText,),
        theme.lost: (Role.BrightText,),
        theme.accent: (Role.Highlight, Role.Link),
        theme.panel: (Role.Base, Role.ToolTipBase),
        theme.background: (Role.AlternateBase,),
    }
    for colour, roles in colours.items():
        for role in roles:
            palette.setColor(role, QColor(*colour))
    palette.setColor(Role.HighlightedText, QColor("white"))
    for role in colours[theme.text]:
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(*theme.dim_text[:3], 150))
    QApplication.setPalette(palette)
    # Fusion outlines an empty box in a shade of the window, which cannot be seen in the dark.
    palette.setColor(Role.Base, QColor(*theme.plot if theme.is_light else theme.edge))
    QApplication.setPalette(palette, "QCheckBox")


def bold(font: QFont) -> QFont:
    font = QFont(font)
    font.setBold(True)
    return font


def swatch(colour: Colour, width_pt: int, height_pt: int) -> QIcon:
    picture = QPixmap(width_pt, height_pt)
    picture.fill(QColor(*colour))
    return QIcon(picture)


def menu_bar_style(theme: Theme) -> str:
    """Its titles are in line with the buttons beside them."""
    return f"""
        QMenuBar {{ background: {css(theme.background)}; color: {css(theme.text)} }}
        QMenuBar::item {{ background: none; padding: 7px 5px 5px }}
        QMenuBar::item:selected {{ background: {css(theme.accent)}; color: white }}
    """


def bar_style(theme: Theme) -> str:
    edge, control, accent = css(theme.edge), css(theme.control), css(theme.accent)
    return f"""
        QToolBar {{ border: none; spacing: 4px; padding: 2px 4px }}
        QToolBar::separator {{ background: none; width: 8px }}
        QToolBar QLabel {{ color: {css(theme.dim_text)}; padding-left: 3px }}
        QToolButton {{ background: {control}; color: {css(theme.text)}; border: 1px solid {edge};
            border-radius: 3px; padding: 2px 4px }}
        QToolButton:hover {{ border-color: {accent} }}
        QToolButton:pressed, QToolButton:checked {{ background: {accent}; color: white }}
        QToolButton:disabled {{ background: none; color: {edge} }}
        QToolButton::menu-indicator {{ image: none }}
        QToolButton#qt_toolbar_ext_button {{ padding: 0; border: none; background: {accent}; color: white;
            qproperty-text: "»"; qproperty-toolButtonStyle: ToolButtonTextOnly }}
    """
