//! Chooses how a join runs, from its conditions and from what is known of its inputs.

use super::condition::{Key, Sides, TimeLimit};
use super::{LEFT, RIGHT, Unplanned};
use crate::bind::relation::{Columns, Relation, Role};
use crate::plan::{JoinKind, JoinMethod, Window};
use crate::scalar::{Bound, Call, Scalar};
use crate::types::Type;

pub(super) struct Planned {
    pub kind: JoinKind,
    /// The columns in it are those of the right input as it is bound.
    pub method: JoinMethod,
    pub inputs: [Relation; 2],
    pub keys: Vec<Key>,
    /// Each over its own input.
    pub times: Option<[Scalar; 2]>,
    /// The conditions that neither the keys nor the method see to.
    pub rest: Vec<Scalar>,
    /// Sets of the right's columns that no two rows which can match at once agree in.
    pub right_keys: Vec<Columns>,
}

pub(super) fn choose(join: &Unplanned, inputs: [Relation; 2]) -> Result<Planned, String> {
    let (kind, sides, right_keys) =
        (join.kind, Sides::after(&inputs[LEFT]), inputs[RIGHT].unique_keys.clone());
    let (method, keys, rest) = (JoinMethod::Regular, Vec::new(), join.conditions.clone());
    let mut planned = Planned { kind, method, inputs, keys, times: None, rest, right_keys };
    let may_expire = join.as_of.is_none() && planned.inputs.iter().all(|input| !input.is_updating);
    if may_expire && kind.gives_pairs() {
        planned.find_interval(sides);
    }
    for condition in std::mem::take(&mut planned.rest) {
        match sides.key(&condition) {
            Some(key) => planned.keys.push(key),
            None => planned.rest.push(condition),
        }
    }
    match &join.as_of {
        Some(as_of) => as_of.plan(&mut planned)?,
        None if may_expire => planned.find_window()?,
        None => {}
    }
    Ok(planned)
}

impl Planned {
    fn role(&self, side: usize, column: usize) -> Role {
        self.inputs[side].columns[column].role
    }

    /// An interval join has a lower and an upper limit on two times of the same kind.
    fn find_interval(&mut self, sides: Sides) {
        let limit = |condition: &Scalar| {
            sides.time_limit(condition).filter(|TimeLimit { columns: [left, right], .. }| {
                match (self.role(LEFT, *left), self.role(RIGHT, *right)) {
                    (Role::ProcessingTime, Role::ProcessingTime) => true,
                    (left, right) => left.is_event_time() && right.is_event_time(),
                }
            })
        };
        let limits: Vec<Option<TimeLimit>> = self.rest.iter().map(limit).collect();
        let interval = limits.iter().flatten().find_map(|TimeLimit { columns, .. }| {
            let same = limits.iter().flatten().filter(|limit| limit.columns == *columns);
            let lower_ms = same.clone().filter_map(|limit| limit.lower_ms).max()?;
            Some((*columns, lower_ms, same.filter_map(|limit| limit.upper_ms).min()?))
        });
        let Some((columns, lower_ms, upper_ms)) = interval else { return };
        let mut limits = limits.iter();
        self.rest
            .retain(|_| limits.next().and_then(Option::as_ref).is_none_or(|limit| limit.columns != columns));
        self.method = JoinMethod::Interval { lower_ms, upper_ms };
        if self.role(LEFT, columns[LEFT]).is_event_time() {
            self.times = Some([LEFT, RIGHT].map(|side| self.inputs[side].column(columns[side])));
        }
    }

    /// A window join has both bounds of one window among its keys.
    fn find_window(&mut self) -> Result<(), String> {
        let shared_role = |key: &Key| {
            let [left, right] =
                [LEFT, RIGHT].map(|side| Some(self.role(side, key.values[side].as_column()?)));
            left.filter(|_| left == right)
        };
        let has_start =
            |window| self.keys.iter().any(|key| shared_role(key) == Some(Role::WindowStart(window)));
        let end = self.keys.iter().find_map(|key| match shared_role(key)? {
            Role::WindowEnd(window) if has_start(window) => Some((window, key.values.clone())),
            _ => None,
        });
        if let (Some((window, [left, right])), JoinMethod::Regular) = (end, &self.method) {
            self.times = Some([last_instant(window, left)?, last_instant(window, right)?]);
            self.method = JoinMethod::Window;
        }
        Ok(())
    }
}

/// The watermark that closes the window which ends at `end`.
fn last_instant(window: Window, end: Scalar) -> Bound {
    let call = Call::new("window_time", [end]).total();
    call.integer(Type::Timestamp(3), move |row| Ok(Some(window.last_instant(row.integer(0)))))
}
