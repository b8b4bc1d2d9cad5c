"""`make demo`: the tour, on a cluster that is removed afterwards."""

from harness import ROOT, Cluster
from tour import tour

if __name__ == "__main__":
    with Cluster() as cluster:
        print(f"pglockext on {cluster.installation.version}")
        tour(cluster.database("postgres"), ROOT / ".local/report.html")
    print("To try your own queries: make psql")
