"""Makes waits that are long enough for the history, and reads it."""

from scene import Scene

from harness import wait_until


class Past(Scene):
    """A scene that starts with an empty history."""

    def __init__(self, database, *tables):
        super().__init__(database, *tables)
        self.observer.wait_for("SELECT sampler_pid FROM pglockext.info")
        self.until_quiet()
        self.observer.execute("SELECT pglockext.reset('history')")

    def until_waited(self, session, millis=150):
        """Until the session's wait is this old, and the sampler has looked at it."""
        old = "SELECT clock_timestamp() - waitstart > %s * interval '1ms' FROM pg_locks"
        self.observer.wait_for(f"{old} WHERE pid = %s AND NOT granted", [millis, session.pid])
        self.until_sampled()

    def until_sampled(self):
        """Until a whole sample has been taken of the pile-ups that last."""
        total = "SELECT sum(total_wait_time) FROM pglockext.incidents WHERE ended_at IS NULL"
        for _ in range(2):
            before = self.observer.value(total) or 0
            self.observer.wait_for(f"SELECT ({total}) > %s", [before])

    def until_quiet(self):
        self.observer.wait_for("SELECT count(*) = count(ended_at) FROM pglockext.incidents")

    def release(self, holder, *waiters, by="ROLLBACK"):
        """Let go once the waits are long, and wait for the waiters' statements."""
        self.until_waited(waiters[-1])
        holder.execute(by)
        for waiter in waiters:
            waiter.pending.result()

    def waits(self, session):
        query = "SELECT * FROM pglockext.wait_history WHERE pid = %s ORDER BY wait_id"
        return wait_until(lambda: self.observer.rows(query, [session.pid]), "a row of history")

    def wait(self, session):
        """The session's only row of wait_history."""
        (row,) = self.waits(session)
        return row

    def incident(self):
        """The only incident, once it has ended."""
        self.until_quiet()
        return self.observer.row("TABLE pglockext.incidents")
