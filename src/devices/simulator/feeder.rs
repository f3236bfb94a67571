//! Places kernels on the belt at random. The sequence is deterministic for a given configuration.

use std::collections::VecDeque;
use std::ops::Range;

use fastrand::Rng;
use seedsort_core::units::to_f64;

use super::distributions::sample_uniform;
use super::seed::{MAX_RADIUS_MM, Material, Seed};
use super::{Defect, SimulatorConfig, SlotConfig};

/// A kernel is discarded if no free position is found in this many attempts.
const MAX_PLACEMENT_ATTEMPTS: usize = 20;
const SLOT_FILL_FRACTION: f64 = 0.85;
/// The clearance between kernels and the image edges, and before the first kernel.
const MARGIN_MM: f64 = 2.0;
/// The step by which a kernel is moved into contact with another, and so their maximum overlap.
const CONTACT_STEP_MM: f64 = 0.2;
/// The belt area per generated kernel during an overfeed, in which `OVERFEED_GAP_MM` applies.
const OVERFEED_MM2_PER_KERNEL: f64 = 40.0;
const OVERFEED_GAP_MM: f64 = -4.0;

/// Yields kernels in order of their centres along the belt, measured from the start of the feed.
pub(crate) struct Feeder {
    /// The feeder's copy of the configuration.
    pub config: SimulatorConfig,
    /// Whether kernels are placed as a dense, overlapping layer.
    pub is_overfeeding: bool,
    rng: Rng,
    along_mm: f64,
    recent_seeds: VecDeque<Seed>,
    next_slot_index: usize,
}

impl Feeder {
    /// Creates a feeder whose random number generator is seeded with `config.seed`.
    pub(crate) fn new(config: &SimulatorConfig) -> Self {
        let rng = Rng::with_seed(config.seed);
        let along_mm = MAX_RADIUS_MM + MARGIN_MM;
        let recent_seeds = VecDeque::with_capacity(64);
        Self {
            config: config.clone(),
            is_overfeeding: false,
            rng,
            along_mm,
            recent_seeds,
            next_slot_index: 0,
        }
    }

    fn generate_seed(&mut self) -> Seed {
        let SimulatorConfig {
            stone_fraction,
            soybean_fraction,
            black_fraction,
            bad_fraction,
            defect,
            ..
        } = self.config;
        let random_value = self.rng.f64();
        let mut cumulative_fraction = 0.0;
        let defective_fraction =
            bad_fraction * (1.0 - stone_fraction - soybean_fraction - black_fraction);
        let fractions = [
            (Material::Stone, stone_fraction),
            (Material::Soybean, soybean_fraction),
            (Material::Black, black_fraction),
            (
                if defect == Defect::Mould { Material::Mouldy } else { Material::Flawed },
                defective_fraction,
            ),
        ];
        let material = fractions.into_iter().find(|(_, fraction)| {
            cumulative_fraction += fraction;
            random_value < cumulative_fraction
        });
        let mut seed = Seed::generate(
            &mut self.rng,
            material.map_or(Material::Sound, |(material, _)| material),
        );
        seed.apply_defect(defect, &mut self.rng);
        seed
    }

    fn fill_slot(&mut self, slots: SlotConfig) -> Seed {
        while self.rng.f64() > SLOT_FILL_FRACTION {
            self.next_slot_index += 1;
        }
        let slot = self.next_slot_index / slots.lane_count;
        let lane = self.next_slot_index % slots.lane_count;
        self.next_slot_index += 1;
        let mut seed = self.generate_seed();
        let mut centre = |index: usize, size_mm: f64| {
            (to_f64(index) + 0.5) * size_mm + sample_uniform(&mut self.rng, -1.0, 1.0)
        };
        seed.across_mm = centre(lane, self.config.width_mm() / to_f64(slots.lane_count));
        seed.along_mm = centre(slot, slots.pitch_mm);
        seed
    }

    /// Returns the permitted cross-belt range of the centre of `seed`.
    fn get_lateral_range_mm(&self, seed: &Seed) -> Range<f64> {
        let wall_mm = seed.major_radius_mm + MARGIN_MM;
        to_f64(self.config.white_strip_pixels) * self.config.pixel_mm + wall_mm
            ..self.config.width_mm() - wall_mm
    }

    fn get_gap_mm(&self) -> f64 {
        if self.is_overfeeding { OVERFEED_GAP_MM } else { self.config.gap_mm }
    }

    fn has_clearance(&self, seed: &Seed, other: &Seed) -> bool {
        let distance_mm = (other.across_mm - seed.across_mm).hypot(other.along_mm - seed.along_mm);
        distance_mm >= other.major_radius_mm + seed.major_radius_mm + self.get_gap_mm()
    }

    fn try_place_apart(&mut self, seed: &mut Seed) -> bool {
        let Range { start, end } = self.get_lateral_range_mm(seed);
        (0..MAX_PLACEMENT_ATTEMPTS).any(|_| {
            seed.across_mm = sample_uniform(&mut self.rng, start, end);
            self.recent_seeds.iter().all(|other| self.has_clearance(seed, other))
        })
    }

    /// Moves `seed` across the belt into contact with the first recent kernel that is within reach
    /// and touches no other. Returns whether that succeeded.
    fn try_place_touching(&mut self, seed: &mut Seed) -> bool {
        let side = if self.rng.bool() { 1.0 } else { -1.0 };
        let neighbor_index = (0..self.recent_seeds.len()).find(|&index| {
            let other = &self.recent_seeds[index];
            let contact_distance_mm = other.major_radius_mm + seed.major_radius_mm;
            let mut offsets = (0..)
                .map(|step| contact_distance_mm - CONTACT_STEP_MM * f64::from(step))
                .take_while(|&mm| mm > 0.0);
            !other.is_touching
                && seed.along_mm - other.along_mm < contact_distance_mm
                && offsets.any(|mm| {
                    seed.across_mm = other.across_mm + side * mm;
                    seed.intersects(other)
                })
                && self.get_lateral_range_mm(seed).contains(&seed.across_mm)
                && self.recent_seeds.iter().enumerate().all(|(other_index, other)| {
                    other_index == index || self.has_clearance(seed, other)
                })
        });
        if let Some(index) = neighbor_index {
            self.recent_seeds[index].is_touching = true;
            seed.is_touching = true;
        }
        seed.is_touching
    }
}

impl Iterator for Feeder {
    type Item = Seed;

    fn next(&mut self) -> Option<Seed> {
        if let Some(slots) = self.config.slots {
            return Some(self.fill_slot(slots));
        }
        loop {
            let mean_step_mm = if self.is_overfeeding {
                OVERFEED_MM2_PER_KERNEL / self.config.width_mm()
            } else {
                self.config.speed_mm_s / self.config.kernels_per_second
            };
            self.along_mm -= mean_step_mm * (1.0 - self.rng.f64()).ln();
            if !self.along_mm.is_finite() {
                return None;
            }
            let cutoff_mm = self.along_mm - 2.0 * MAX_RADIUS_MM - self.get_gap_mm();
            while self.recent_seeds.pop_front_if(|seed| seed.along_mm < cutoff_mm).is_some() {}
            let mut seed = self.generate_seed();
            seed.along_mm = self.along_mm;
            let fraction = self.config.touching_fraction;
            let is_paired =
                fraction > 0.0 && self.rng.f64() < fraction && self.try_place_touching(&mut seed);
            if is_paired || self.try_place_apart(&mut seed) {
                self.recent_seeds.push_back(seed.clone());
                return Some(seed);
            }
        }
    }
}
