//! Image networks: VGG on band-pair matrices, and ResNets on cubes.

mod branch_stack;
mod export;
mod forward;
mod layers;
mod training;

pub(crate) use training::fit_image_network;
