"""Constant signals, as (value, unit) by name, that crowd a legend on the page and the desktop alike."""

LEVELS = {
    "high": (100, ""),
    "low": (60, ""),
    "PlasmaCurrentFromRogowskiCoil": (-412_345.6, "A"),
    "LineAveragedElectronDensity": (2.5, "1e19 m^-3"),
    "LoopVoltageAtTheMidplane": (-0.0123456, "V"),
}
