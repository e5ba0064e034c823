"""Whether systemd-logind would delete the rings when the hub's user logs out (`RemoveIPC`)."""

from __future__ import annotations

import pwd
from pathlib import Path

from pipeline.doctor.finding import Finding

LAST_SYSTEM_UID = 999
"""As distributions build systemd."""
_FOLDERS = ("etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd")
"""A file hides those of its name in later folders."""
_BOOLEANS = dict.fromkeys(("1", "yes", "y", "true", "t", "on"), True) | dict.fromkeys(
    ("0", "no", "n", "false", "f", "off"), False
)


def check_remove_ipc(uid: int, root: Path = Path("/")) -> Finding:
    user = _user_name(uid)
    if not (root / "run/systemd/system").is_dir():
        return Finding("ok", "systemd does not run here, so no logout deletes the rings")
    if uid <= LAST_SYSTEM_UID:
        return Finding("ok", f"{user} is a system user, whose shared memory logind leaves alone")
    if (root / "var/lib/systemd/linger" / user).exists():
        return Finding("ok", f"{user} lingers, so no logout deletes the rings")
    try:
        removes, file = _setting(root)
    except OSError as error:
        summary = f"{error.filename} cannot be read ({error.strerror}), so a logout may delete the rings"
        return Finding("warning", summary, f"run `loginctl enable-linger {user}`, or make it readable")
    origin = f"in {file}" if file else "by default"
    if not removes:
        return Finding("ok", f"it is off {origin}")
    return Finding(
        "warning",
        f"it is on {origin}, so logind deletes the rings when {user} last logs out",
        f"run `loginctl enable-linger {user}`, or run the hub as a system user, or set RemoveIPC=no"
        f" under [Login] in {file or '/etc/systemd/logind.conf'} and reboot",
    )


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _setting(root: Path) -> tuple[bool, Path | None]:
    """The value, and the file that has the last word."""
    folders = [root / folder for folder in _FOLDERS]
    main = [path for folder in folders if (path := folder / "logind.conf").exists()][:1]
    drop_ins = {
        path.name: path for folder in folders[::-1] for path in folder.glob("logind.conf.d/[!.]*.conf")
    }
    found: tuple[bool, Path | None] = True, None
    for path in (*main, *(drop_ins[name] for name in sorted(drop_ins))):
        section = ""
        # Not configparser, which takes an indented line as part of the one above, and refuses stray ones.
        for line in map(str.strip, path.read_text("utf-8-sig", "replace").splitlines()):
            key, _, value = (part.strip() for part in line.partition("="))
            if line.startswith("["):
                section = line
            elif (section, key) == ("[Login]", "RemoveIPC") and value.lower() in _BOOLEANS:
                found = _BOOLEANS[value.lower()], path
    return found
