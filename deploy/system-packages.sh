#!/bin/sh
# Installs whichever Debian packages are missing from the named sets: python, viewer, tests, compiler,
# browser, node.
set -eu

python=${PYTHON:-python3}
wanted=
for set in "$@"; do
    case $set in
    python)
        "$python" -c 'import ensurepip' 2>/dev/null || wanted="$wanted python3 python3-venv" ;;
    viewer)
        wanted="$wanted libgl1 libgl1-mesa-dri libegl1 libglib2.0-0 libdbus-1-3 libfontconfig1
            libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
            libxcb-xinerama0 libxcb-image0 libxcb-render-util0 fonts-dejavu-core" ;;
    tests)
        wanted="$wanted xvfb xauth xdotool iproute2" ;;
    compiler)
        wanted="$wanted gcc libc6-dev" ;;
    browser)
        command -v chromium >/dev/null || wanted="$wanted chromium"
        wanted="$wanted fonts-dejavu-core" ;;
    node)
        command -v npm >/dev/null || wanted="$wanted nodejs npm" ;;
    *)
        echo "Error: no set of packages is named $set" >&2
        exit 2 ;;
    esac
done

install_missing() {
    # Provided names count too, since newer releases rename packages (libglib2.0-0t64).
    installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides}\n' |
        sed -n 's/^installed //p' | tr ', ' '\n\n')
    missing=
    for package in $wanted; do
        echo "$installed" | grep -qxF "$package" || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0

    echo "Installing system packages:$missing"
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get update -qq || true # One unreachable repository need not stop the others.
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing || {
        echo "Error: could not install them; as root, run: apt-get install$missing" >&2
        exit 1
    }
}

if command -v apt-get >/dev/null; then
    install_missing
elif [ -n "$wanted" ]; then
    echo "There is no apt here, so these are taken to be installed under other names:" $wanted >&2
fi

case " $* " in *" python "*)
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
        echo "Error: Python 3.11 or later is needed; name one, as in: make PYTHON=python3.12" >&2
        exit 1
    } ;;
esac
