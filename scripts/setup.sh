# shellcheck shell=bash
# Finds or fetches what the tasks need. Sourced by scripts/task, in the project's top folder.

say() { printf '%s\n' "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Prints the two numbers of a log's closing "N passed, N failed". A log without one is a failure.
closing_counts() {
    tail -n 1 "$1" | sed -nE 's/^([0-9]+) passed, ([0-9]+) failed$/\1 \2/p' | grep . || echo 0 1
}

# PostgreSQL refuses to run as root. test/harness/system.py picks the same user.
as_server_user() {
    if ((EUID == 0)); then
        setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
    else
        "$@"
    fi
}

# Sets LOCAL to the git-ignored state folder. Where the server's user cannot reach the checkout
# (under /root, say), or its path would trouble PGXS, .local is a link to a folder elsewhere.
need_local() {
    if [[ ! -d .local ]]; then
        rm -f .local
        if as_server_user test -x "$(pwd -P)" && [[ $(pwd -P) != *[^[:alnum:]/._+-]* ]]; then
            mkdir .local
        else
            ln -s "$(mktemp -d /var/tmp/pglockext.XXXXXX)" .local
            chmod 755 .local/
            say "The server cannot work in this folder, so .local leads to $(readlink .local)."
        fi
    fi
    LOCAL=$(realpath .local)
}

# Installs Debian packages, saying so first. Where it cannot, it prints the command.
install_packages() {
    local command="apt-get install -y --no-install-recommends $*" sudo=()
    have apt-get || die "Please install this system's equivalent of: $command"
    if ((EUID != 0)); then
        if ! have sudo || ! { [[ -t 0 ]] || sudo -n true 2>/dev/null; }; then
            die "Some packages are missing. Please run as root: $command"
        fi
        sudo=(sudo)
    fi
    say "Installing missing Debian packages: $*"
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" >&2
}

# need_programs PROGRAM:PACKAGE...
need_programs() {
    local pair missing=()
    for pair; do have "${pair%:*}" || missing+=("${pair#*:}"); done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

need_rust_component() {
    "$1" --version >/dev/null 2>&1 && return
    have rustup || die "Please install Rust's $2."
    say "Installing Rust's $2."
    rustup component add "$2"
}

# pgrx generates its bindings with libclang, and formats them with rustfmt.
need_build_tools() {
    have cargo || die "cargo is not on PATH. Install Rust 1.95 or later: https://rustup.rs"
    need_rust_component rustfmt rustfmt
    need_programs cc:build-essential
    [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
        compgen -G '/usr/lib*/libclang.so*' >/dev/null || install_packages libclang-dev clang
}

need_server_build_tools() {
    need_programs cc:build-essential bison:bison flex:flex perl:perl msgfmt:gettext bzip2:bzip2
}

# Sets PYTHON to an interpreter with the tests' modules: the one on PATH, or one in .local/venv.
need_python() {
    local probe="import tomllib, django, psycopg, pytest, pytest_timeout, xdist"
    for PYTHON in python3 "$LOCAL/venv/bin/python"; do
        "$PYTHON" -c "$probe" 2>/dev/null && return
    done
    make_venv
}

# Arguments go to pip.
make_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
    python3 -c 'import tomllib' 2>/dev/null || die "The tests and the demo need Python 3.11 or later."
    say "Installing Python packages into .local/venv."
    python3 -m venv "$LOCAL/venv"
    PYTHON=$LOCAL/venv/bin/python
    "$PYTHON" -m pip install --quiet --disable-pip-version-check -r test/requirements.txt "$@" >&2
}

# The linters are pinned, so that a new release cannot fail unchanged code.
need_linters() {
    need_rust_component cargo-clippy clippy
    need_programs shellcheck:shellcheck git:git
    "$PYTHON" -m pip install --quiet --dry-run --no-index -r tools/requirements.txt 2>/dev/null ||
        make_venv -r tools/requirements.txt
}

conda_program() { command -v micromamba || command -v mamba || command -v conda; }

# Prints the pg_config of a major version from conda-forge, fetching it once.
conda_postgres() {
    local prefix=$LOCAL/conda/$1
    if [[ ! -e $prefix/.complete ]]; then
        say "Fetching PostgreSQL $1 from conda-forge into .local/conda."
        rm -rf "$prefix"
        "$(conda_program)" create --yes --quiet --prefix "$prefix" \
            --override-channels --channel conda-forge "postgresql=$1" >&2 || return
        touch "$prefix/.complete"
    fi
    echo "$prefix/bin/pg_config"
}

# The major version that this Debian release ships.
debian_major() {
    have apt-cache || return 0
    # A new container has no package lists yet.
    apt-cache show postgresql >/dev/null 2>&1 || ((EUID != 0)) || apt-get update -qq >&2
    apt-cache depends postgresql 2>/dev/null | sed -nE 's/.*Depends: postgresql-([0-9]+)$/\1/p'
}

is_complete_postgres() {
    [[ -x $("$1" --bindir 2>/dev/null)/postgres && -e $("$1" --includedir-server)/postgres.h ]]
}

# Prints the pg_config of an installed PostgreSQL: of major version $1, or of any if that is empty.
installed_postgres() {
    local candidate
    while read -r candidate; do
        if is_complete_postgres "$candidate" &&
            [[ $("$candidate" --version) =~ ^PostgreSQL\ ${1:-1[4-8]} ]]; then
            echo "$candidate"
            return
        fi
    done < <(compgen -G '/usr/lib/postgresql/*/bin/pg_config' | sort -rV; command -v pg_config)
    return 1
}

# The same, but installs it if need be.
system_postgres() {
    local major
    installed_postgres "$1" && return
    major=${1:-$(debian_major)}
    [[ -n $major ]] || die "Please install PostgreSQL (14 to 18) with its headers, or micromamba."
    install_packages "postgresql-$major" "postgresql-server-dev-$major" || return
    echo "/usr/lib/postgresql/$major/bin/pg_config"
}

check_major() { [[ $1 == 1[4-8] ]] || die "PG must be 14, 15, 16, 17 or 18, not \"$1\"."; }

# Prints the pg_config of major version $1: conda-forge's (default 18), else the system's.
find_postgres() {
    check_major "${1:-18}"
    if conda_program >/dev/null; then conda_postgres "${1:-18}"; else system_postgres "$1"; fi
}

# Exports PG_CONFIG: the one given, or else that of version PG.
need_postgres() {
    [[ -n ${PG_CONFIG:-} ]] || PG_CONFIG=$(find_postgres "${PG:-}")
    have "$PG_CONFIG" || die "PG_CONFIG is \"$PG_CONFIG\", which is no program."
    if ! is_complete_postgres "$PG_CONFIG"; then
        [[ $("$PG_CONFIG" --bindir) =~ ^/usr/lib/postgresql/([0-9]+)/bin$ ]] ||
            die "$PG_CONFIG leads to no server, or to one without its headers."
        install_packages "postgresql-${BASH_REMATCH[1]}" "postgresql-server-dev-${BASH_REMATCH[1]}"
    fi
    export PG_CONFIG
}

# Prints the clang flags that the headers of pg_config $1 need. conda-forge builds against an old
# glibc, so its headers ask for xlocale.h, which newer ones lack.
missing_header_flags() {
    if grep -q '^#define HAVE_XLOCALE_H' "$("$1" --includedir-server)/pg_config.h" &&
        [[ ! -e $("$1" --includedir)/xlocale.h && ! -e /usr/include/xlocale.h ]]; then
        echo "-idirafter '$PWD/scripts/include'"
    fi
}

# unpack_source TARBALL FOLDER: the folder appears whole or not at all.
unpack_source() {
    local draft
    mkdir -p "${2%/*}" && draft=$(mktemp -d "${2%/*}/unpacking.XXXXXX") && chmod 755 "$draft" &&
        tar --extract --no-same-owner --strip-components=1 -f "$1" -C "$draft" && mv -T "$draft" "$2"
}

# seed_target FROM TO: starts a build folder from another, since most dependencies are the same.
seed_target() {
    [[ -e target/$2 || ! -e target/$1 ]] ||
        { mkdir -p "$(dirname "target/$2")" && cp -a "target/$1" "target/$2"; }
}

# Unpacks a Debian package into .local/debian. That needs no root, and starts no service.
unpack_package() (
    if ! have apt-get; then
        say "Please install this system's equivalent of Debian's $1."
        return 1
    fi
    say "Unpacking Debian's $1 into .local/debian."
    mkdir -p "$LOCAL/debian" && cd "$LOCAL/debian" || return
    download() { apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1" >&2; }
    { download "$1" || { apt-get update -qq >&2 && download "$1"; }; } &&
        dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb
)

# Debian 13's exporter, by package lists of its own, so that the system's are left alone.
unpack_newer_exporter() (
    have apt-get && mkdir -p "$LOCAL"/debian/{usr/bin,trixie/lists/partial} &&
        cd "$LOCAL/debian/trixie" || return
    local name=prometheus-postgres-exporter keys=/usr/share/keyrings/debian-archive-keyring.gpg
    say "Unpacking Debian 13's $name into .local/debian."
    echo "deb [signed-by=$keys] http://deb.debian.org/debian trixie main" >sources.list
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Acquire::Languages=none
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update >&2 && "${apt[@]}" download "$name" >&2 && dpkg-deb --extract ./*.deb . &&
        mv "usr/bin/$name" "../usr/bin/$name-trixie" && cd .. && rm -r trixie
)

find_pgtap() {
    local control
    for control in "$("$PG_CONFIG" --sharedir)"/extension/pgtap.control \
        {"$LOCAL/debian",}/usr/share/postgresql/*/extension/pgtap.control; do
        [[ -e $control ]] && export PGTAP_DIR=${control%/*} && return
    done
    return 1
}

# Exports PGTAP_DIR. pgTAP is plain SQL, so a copy packaged for any version serves.
need_pgtap() {
    find_pgtap && return
    unpack_package "postgresql-$(debian_major)-pgtap"
    find_pgtap
}

want_wait_sampling() {
    export WAIT_SAMPLING_SRC=$LOCAL/debian/pg_wait_sampling
    [[ -d $WAIT_SAMPLING_SRC ]] || scripts/fetch-source pg-wait-sampling "$WAIT_SAMPLING_SRC" || true
}

# Some tests need these, and are skipped where they cannot be had.
want_test_programs() {
    PATH=$PATH:$LOCAL/debian/usr/bin
    have promtool || unpack_package prometheus || true
    PATH=$PATH:$LOCAL/debian/usr/sbin
    have pgbouncer || { unpack_package libc-ares2 && unpack_package libevent-2.1-7 &&
        unpack_package pgbouncer; } || true
    have prometheus-postgres-exporter || unpack_package prometheus-postgres-exporter || true
    want_wait_sampling
    have prometheus-postgres-exporter-trixie || unpack_newer_exporter || true
    have chromium || (install_packages chromium fonts-dejavu-core) || true
}
