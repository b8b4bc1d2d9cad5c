//! A signal for the extension's own handlers, and a timer that sends it.
//!
//! It is SIGWINCH, which the server does not use and which a process without a handler ignores. So
//! one that reaches the wrong process does nothing. The server's own timers would not do: each sets
//! the latch, and a lock wait logs "still waiting" whenever that is set.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::local::locals;
use super::process;

const SIGNAL: c_int = libc::SIGWINCH;

/// Says that the caller runs in the handler, and that no other handler can interrupt it.
#[derive(Clone, Copy)]
pub struct InSignalHandler(());

pub type Listener = fn(InSignalHandler);

locals! {
    static LISTENERS: [Option<Listener>; 2] = None;
}

/// The kernel's id of the timer, and the process that it belongs to: a child inherits no timer.
static TIMER: AtomicI32 = AtomicI32::new(0);
static TIMER_OWNER: AtomicI32 = AtomicI32::new(0);

/// From now on, calls `listener` at each signal, in this process and in those that it forks. The
/// signal may have been meant for another listener, or for nobody.
///
/// # Safety
/// `listener` does only what a signal handler may.
pub unsafe fn listen(listener: Listener) {
    let free = LISTENERS.iter().find(|place| place.get().is_none());
    debug_assert!(free.is_some());
    free.inspect(|place| place.set(Some(listener)));
    // SAFETY: zeros are a valid action, and the handler has the signature that its flags imply.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_RESTART;
        libc::sigfillset(&mut action.sa_mask);
        // After a crash, an LWLock that a listener waits for may never be released.
        libc::sigdelset(&mut action.sa_mask, libc::SIGQUIT);
        libc::sigaction(SIGNAL, &action, std::ptr::null_mut());
    }
}

extern "C" fn handle(_: c_int) {
    // SAFETY: errno is this thread's own.
    let saved = unsafe { libc::__errno_location().read() };
    // An untrusted language can start threads, and the kernel may pick one of them.
    // SAFETY: the call has no arguments, and cannot fail.
    if unsafe { libc::syscall(libc::SYS_gettid) } == libc::c_long::from(process::pid()) {
        let listeners = LISTENERS.iter().map_while(|place| place.get());
        listeners.for_each(|listener| listener(InSignalHandler(())));
    }
    // SAFETY: errno is this thread's own.
    unsafe { libc::__errno_location().write(saved) };
}

pub fn send(pid: i32) {
    // SAFETY: it signals one process.
    (pid > 0).then(|| unsafe { libc::kill(pid, SIGNAL) });
}

/// Has the signal sent to this process once, after `micros`, in place of any that was due. False if
/// the kernel has no timer to give. Safe in lock callbacks and in the handler: unlike older C
/// libraries' wrappers, the system calls allocate nothing.
pub fn send_to_self(micros: u64) -> bool {
    // SAFETY: zeros are valid for both structures, and the calls touch nothing but their arguments.
    unsafe {
        if TIMER_OWNER.load(Relaxed) != process::pid() {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
            event.sigev_notify_thread_id = process::pid();
            let clock = libc::CLOCK_MONOTONIC;
            if libc::syscall(libc::SYS_timer_create, clock, &raw mut event, TIMER.as_ptr()) != 0 {
                return false;
            }
            TIMER_OWNER.store(process::pid(), Relaxed);
        }
        let mut time: libc::itimerspec = std::mem::zeroed();
        time.it_value.tv_sec = (micros / 1_000_000) as _;
        // Zero would stop the timer.
        time.it_value.tv_nsec = (micros % 1_000_000 * 1000 + 1) as _;
        let previous = std::ptr::null_mut::<libc::itimerspec>();
        libc::syscall(libc::SYS_timer_settime, TIMER.load(Relaxed), 0, &raw const time, previous)
            == 0
    }
}
