"""Waiting for what the history needs."""

from .session import Session


def wait_until_kept(observer: Session, waiter: Session) -> None:
    """Until the wait is long enough for the history, by its exact time: the sampled one can lead."""
    is_kept = """SELECT wait_time > setting::float FROM pglockext.wait_chains, pg_settings
                 WHERE pid = %s AND name = 'pglockext.history_min_wait'"""
    observer.wait_for(is_kept, [waiter.pid])
