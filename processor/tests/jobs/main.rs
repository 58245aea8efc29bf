//! Jobs on a real broker in this process.

mod aggregates;
mod bad_input;
mod case;
mod event_time;
mod joins;
mod lifecycle;
mod manual;
mod node;
mod parallel;
mod patterns;
mod restarts;
mod sources;
mod steering;
mod stored_state;
mod tables;
mod transforms;
mod updating;
mod window_properties;
mod window_state;
