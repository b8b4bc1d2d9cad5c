# shellcheck shell=bash
# Finds or makes builds of PostgreSQL with assertions. Sourced by scripts/task, after setup.sh.
#
# PG_SOURCES keeps the source trees, as postgresql-18 or postgresql-18.6, and their builds, as build-18.

# The releases that PG_MIRROR is asked for.
declare -A PG_RELEASES=([14]=14.23 [15]=15.18 [16]=16.14 [17]=17.12 [18]=18.6)

# download_postgres MAJOR FOLDER: from PG_MIRROR, which is laid out as PostgreSQL's own downloads.
download_postgres() (
    local release=${PG_RELEASES[$1]} name work
    name=postgresql-$release.tar.bz2 work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    need_programs curl:curl
    cd "$work" && curl -fsSL --remote-name-all "$PG_MIRROR/v$release/$name"{,.sha256} &&
        sha256sum --check --quiet "$name.sha256" >&2 && unpack_source "$name" "$2"
)

# Prints the source tree of a major version, fetching it once.
postgres_source() {
    local tree=$PG_SOURCES/postgresql-$1 found
    found=$(compgen -G "$tree*/configure" | sort -V | tail -n 1) || true
    if [[ -z $found ]]; then
        if [[ -n ${PG_MIRROR:-} ]]; then
            download_postgres "$1" "$tree"
        else
            scripts/fetch-source "postgresql-$1" "$tree"
        fi || die "Unpack PostgreSQL $1 in $PG_SOURCES, or set PG_MIRROR: see docs/internals/testing.md."
    fi
    dirname "${found:-$tree/configure}"
}

# Exports the PG_CONFIG of an assertion build of PG_SRC, or else of version PG, making it once.
need_assertion_build() {
    need_server_build_tools
    PG_SOURCES=$(realpath -m "${PG_SOURCES:-$LOCAL/sources}")
    if [[ -n ${PG_SRC:-} ]]; then
        [[ -x $PG_SRC/configure ]] || die "PG_SRC must be an unpacked, unconfigured PostgreSQL source tree."
        PG_SRC=$(realpath "$PG_SRC")
        PG_BUILD=$(realpath -m "${PG_BUILD:-$LOCAL/assert-$(basename "$PG_SRC")}")
    else
        check_major "${PG:=18}"
        PG_SRC=$(postgres_source "$PG")
        PG_BUILD=$PG_SOURCES/build-$PG
    fi
    export PG_SRC PG_BUILD PG_CONFIG=$PG_BUILD/bin/pg_config
    scripts/build-postgres "$PG_SRC" "$PG_BUILD"
}
