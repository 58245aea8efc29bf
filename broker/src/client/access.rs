//! The client itself may do anything. These calls let it hold others to the rules that Kafka clients obey.

use std::net::IpAddr;
use std::sync::Arc;

use super::{Client, block_on};
use crate::controller::Refusal;
use crate::security::{Denied, Operation, Resource, Tls, User, password, scram};
use crate::{Listener, api};

impl Client {
    pub fn may(&self, user: &User, operation: Operation, resource: Resource) -> bool {
        self.node.may(user, operation, resource)
    }

    /// As [`may`](Self::may), for what a user asks for by name: a denial is counted and logged.
    pub fn check(&self, user: &User, operation: Operation, resource: Resource) -> Result<(), Denied> {
        self.node.check(user, operation, resource)
    }

    pub async fn log_in(&self, name: &str, password: &[u8], host: IpAddr) -> Option<User> {
        let is_right = password::verify(&self.node, name, password).await;
        if !is_right {
            self.note_failed_login(host, scram::WRONG);
        }
        is_right.then(|| User::new(Some(name), host))
    }

    pub fn note_failed_login(&self, host: IpAddr, cause: &str) {
        self.node.meters.note_failed_login(host, cause);
    }

    /// Makes a user unless there is one of that name, and says whether it did.
    pub fn bootstrap_user(&self, name: &str, password: &str) -> Result<bool, Refusal> {
        block_on(password::bootstrap(&self.node, name, password.as_bytes()))
    }

    /// As they are bound.
    pub fn listeners(&self) -> &[Listener] {
        &self.node.listeners
    }

    pub fn tls(&self) -> Option<&Arc<Tls>> {
        self.node.tls.as_ref()
    }

    /// A client whose [`call`](Self::call)s are those of a user who has logged in.
    #[doc(hidden)]
    pub fn calling_as(&self, user: User) -> Self {
        Self { node: self.node.clone(), session: Arc::new(api::Session::in_process(Some(user))) }
    }
}
