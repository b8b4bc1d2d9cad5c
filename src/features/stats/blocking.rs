//! Charges statements with the time that others wait behind them.

use pglockext_history::pile_ups::Sample;

use crate::pg::sleepers::Sleeper;
use crate::sampler::picture::{Charge, Picture};
use crate::sampler::{Consumer, TICKS_PER_SAMPLE, Tick};
use crate::store::statements;

#[derive(Default)]
pub struct BlockingTime {
    /// For each waiter of the last sample that had any.
    charges: Vec<Charge>,
    /// For how many more ticks they stand.
    ticks_left: u64,
}

impl Consumer for BlockingTime {
    fn sample(&mut self, _: &Sample, picture: &Picture, sleepers: &[Sleeper]) {
        let sleeps = picture.sleeps(sleepers);
        if !sleeps.is_empty() {
            self.charges = sleeps.iter().map(|(waiter, ..)| picture.charge(waiter)).collect();
            self.ticks_left = TICKS_PER_SAMPLE;
        }
    }

    /// Shares out the time of those who wait now as the last sample did, which is usually this tick's.
    fn tick(&mut self, tick: &Tick) {
        let share = (tick.span * tick.waiting as u64).checked_div(self.charges.len() as u64);
        if let Some(share @ 1..) = share.filter(|_| self.ticks_left > 0) {
            for Charge { blocker, root } in &self.charges {
                blocker.inspect(|&key| statements::add_blocking_time(key, share));
                root.inspect(|&key| statements::add_root_blocking_time(key, share));
            }
        }
        self.ticks_left = self.ticks_left.saturating_sub(1);
    }
}
