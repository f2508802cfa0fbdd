# shellcheck shell=bash
# Fetches the servers from PyPI and conda-forge into $TOOLS.

PYTHON_PACKAGES=(glance==33.0.0 keystone==30.0.0 python-openstackclient gunicorn pyuwsgi pymysql py-rattler)
CONDA_PACKAGES=(kubernetes-server=1.34 kubernetes-client=1.34 etcd mysql-server)

install() {
  local wanted="${PYTHON_PACKAGES[*]} ${CONDA_PACKAGES[*]}"
  mkdir -p "$TOOLS"
  (
    flock 9
    [[ $(cat "$TOOLS/installed" 2>/dev/null) != "$wanted" ]] || exit 0
    echo "lab: installing the servers into $TOOLS" >&2
    python3 -m venv "$TOOLS/os" || die "python3 cannot make a virtual environment; install python3-venv"
    "$OS/pip" -q --disable-pip-version-check install uv
    "$OS/uv" pip install -q --compile-bytecode --python "$OS/python" "${PYTHON_PACKAGES[@]}"
    "$OS/python" "$HERE/conda.py" "$TOOLS/k8s" "${CONDA_PACKAGES[@]}"
    echo "$wanted" >"$TOOLS/installed"
  ) 9>"$TOOLS/lock"
}
