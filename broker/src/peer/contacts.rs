//! The addresses at which other nodes may be, and when to try each.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::cluster::MemberId;

/// The pause after a failed try. It doubles each time.
const RETRY_MS: RangeInclusive<u64> = 50..=1000;
const COMPLAINT_INTERVAL_MS: u64 = 10_000;
/// Addresses that only another node has spoken of.
const RUMOURS_MAX: usize = 1024;

#[derive(Default)]
struct Contact {
    is_seed: bool,
    is_members: bool,
    /// Who answered there last.
    member: Option<MemberId>,
    is_dialed: bool,
    due_ms: u64,
    pause_ms: u64,
}

pub(super) struct Contacts {
    by_address: BTreeMap<String, Contact>,
    complained_ms: Option<u64>,
}

impl Contacts {
    pub fn new(seeds: Vec<String>) -> Self {
        let seed = |address| (address, Contact { is_seed: true, ..Contact::default() });
        Self { by_address: seeds.into_iter().map(seed).collect(), complained_ms: None }
    }

    pub fn seeds(&self) -> impl Iterator<Item = (&str, Option<MemberId>)> {
        let seeds = self.by_address.iter().filter(|(_, contact)| contact.is_seed);
        seeds.map(|(address, contact)| (address.as_str(), contact.member))
    }

    /// Any address that is neither these nor a seed is forgotten once a try there fails.
    pub fn set_members(&mut self, addresses: &[String]) {
        addresses.iter().for_each(|address| _ = self.by_address.entry(address.clone()).or_default());
        self.by_address
            .iter_mut()
            .for_each(|(address, contact)| contact.is_members = addresses.contains(address));
    }

    pub fn hear_of(&mut self, addresses: &[String]) {
        let room = RUMOURS_MAX.saturating_sub(self.by_address.len());
        addresses
            .iter()
            .take(room)
            .for_each(|address| _ = self.by_address.entry(address.clone()).or_default());
    }

    /// The addresses to dial now. `known_at` names a peer that says an address is its own.
    pub fn due(
        &mut self,
        now_ms: u64,
        known_at: impl Fn(&str) -> Option<MemberId>,
        is_connected: impl Fn(MemberId) -> bool,
    ) -> Vec<String> {
        let mut due = Vec::new();
        for (address, contact) in &mut self.by_address {
            contact.member = known_at(address).or(contact.member);
            if !contact.is_dialed && contact.due_ms <= now_ms && !contact.member.is_some_and(&is_connected) {
                contact.is_dialed = true;
                due.push(address.clone());
            }
        }
        due
    }

    pub fn note_member(&mut self, dialed: Option<&str>, member: MemberId) {
        if let Some(contact) = dialed.and_then(|address| self.by_address.get_mut(address)) {
            contact.member = Some(member);
        }
    }

    pub fn note_end(&mut self, dialed: Option<&str>, was_peer: bool, now_ms: u64) {
        let Some(address) = dialed else { return };
        let Some(contact) = self.by_address.get_mut(address) else { return };
        let pause_ms = if was_peer { 0 } else { 2 * contact.pause_ms };
        contact.pause_ms = pause_ms.clamp(*RETRY_MS.start(), *RETRY_MS.end());
        (contact.is_dialed, contact.due_ms) = (false, now_ms + contact.pause_ms);
        if !contact.is_seed && !contact.is_members {
            self.by_address.remove(address);
        }
    }

    /// A node that cannot be worked with tries again and again, so this is not logged each time.
    pub fn complain(&mut self, complaint: String, now_ms: u64) {
        if self.complained_ms.is_none_or(|last_ms| now_ms >= last_ms + COMPLAINT_INTERVAL_MS) {
            self.complained_ms = Some(now_ms);
            tracing::error!("{complaint}");
        }
    }
}
