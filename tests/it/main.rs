//! The one integration-test binary. Tests on the real clock are ignored here and run by `.ci/full`.

mod aim;
mod coils;
mod daemon;
mod demo;
mod envi;
mod extract;
mod faults;
mod features;
mod firmware;
mod inspect;
mod line;
mod links;
mod methods;
mod models;
mod pipeline;
mod protocol;
mod published;
mod real_clock;
mod reference;
mod replay;
mod rig;
mod states;
mod tables;
mod train;
mod trays;
mod vision;
