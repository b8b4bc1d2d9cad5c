"""Starts the cluster of `make up`, whose data is kept from one start to the next."""

import shlex

from harness import Cluster, Installation
from harness.system import local_dir


def main() -> None:
    installation = Installation.current()
    cluster = Cluster(folder=local_dir() / f"cluster-{installation.name}")
    variables = cluster.database("postgres").env | {"PGDATA": str(cluster.data_dir)}
    (cluster.folder / "env").write_text(
        "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
        + f'export PATH={shlex.quote(str(installation.bindir))}:"$PATH"\n'
    )
    current = local_dir() / "cluster"
    current.unlink(missing_ok=True)
    current.symlink_to(cluster.folder.name)

    cluster.start()
    # The install script may have changed since the last start.
    script = "".join(p.read_text() for p in installation.sharedir.glob("extension/pglockext--*"))
    created_from = cluster.folder / "script.sql"
    if created_from.exists() and created_from.read_text() != script:
        cluster.psql("DROP EXTENSION pglockext; CREATE EXTENSION pglockext", "--single-transaction")
    created_from.write_text(script)
    cluster.psql("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
    print(f"{installation.version} is up. Its log is .local/cluster/server.log.")
    print("Connect with `make psql`, or `source .local/cluster/env`. Stop it with `make down`.")


if __name__ == "__main__":
    main()
