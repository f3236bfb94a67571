//! A simulated kernel: an ellipse with a spectrum computed from its composition.

use std::f64::consts::{PI, TAU};

use fastrand::Rng;

use super::Defect;
use super::distributions::{sample_normal, sample_uniform};

/// The maximum semi-major axis of a kernel.
pub(crate) const MAX_RADIUS_MM: f64 = 6.0;
const SPOT_AREA_FRACTION: f64 = 0.05;
/// The spatial period of a mottled kernel's pattern.
const MOTTLE_PERIOD_MM: f64 = 2.5;

/// The material of a simulated object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Material {
    /// Maize without a defect.
    Sound,
    /// Maize with `Defect::Mould`.
    Mouldy,
    /// Maize with any other `Defect`.
    Flawed,
    /// Burnt or smutted maize, hardly brighter than the belt.
    Black,
    /// A soybean, as foreign material.
    Soybean,
    /// A stone, as foreign material.
    Stone,
}

/// A point on a kernel's axes, each scaled so that the outline is the unit circle.
#[derive(Debug, Clone, Copy)]
struct EllipsePoint {
    major: f64,
    minor: f64,
}

impl EllipsePoint {
    fn radius_squared(self) -> f64 {
        self.major * self.major + self.minor * self.minor
    }
}

/// The appearance of a kernel at one point.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SurfaceSample {
    /// The brightness relative to the kernel's centre.
    pub shading: f64,
    /// Whether the point is in the mould spot.
    pub is_spot: bool,
}

/// A simulated kernel or foreign object.
#[derive(Debug, Clone)]
pub struct Seed {
    /// The material, which determines the spectrum.
    pub material: Material,
    /// The cross-belt position of the centre, from the image edge.
    pub across_mm: f64,
    /// The belt position at which the centre is under the camera.
    pub along_mm: f64,
    /// Whether the object should be rejected.
    pub is_bad: bool,
    /// The semi-major axis.
    pub major_radius_mm: f64,
    /// The cross-belt displacement at the nozzles, in standard deviations.
    pub(crate) scatter_across: f64,
    /// The displacement along the belt at the nozzles, in standard deviations.
    pub(crate) scatter_along: f64,
    minor_radius_mm: f64,
    sin: f64,
    cos: f64,
    brightness: f64,
    /// The slope of the absorbance baseline, which models scattering by starch granules.
    baseline_slope: f64,
    water: f64,
    oil: f64,
    starch: f64,
    mould: f64,
    /// Carotene, which makes maize yellow.
    pigment: f64,
    /// The centre of a mould spot.
    spot: Option<EllipsePoint>,
    is_mottled: bool,
    is_broken: bool,
    /// Whether the feeder placed it in contact with another kernel.
    pub is_touching: bool,
}

impl Seed {
    /// Generates a random kernel of `material` at the origin.
    pub(crate) fn generate(rng: &mut Rng, material: Material) -> Self {
        let is_bad = material != Material::Sound;
        let size = sample_uniform(rng, 0.7, 1.0);
        let (sin, cos) = sample_uniform(rng, 0.0, PI).sin_cos();
        let mould = if material == Material::Mouldy {
            sample_uniform(rng, 0.45, 1.0)
        } else {
            sample_uniform(rng, 0.0, 0.15)
        };
        Self {
            material,
            across_mm: 0.0,
            along_mm: 0.0,
            is_bad,
            major_radius_mm: MAX_RADIUS_MM * size,
            minor_radius_mm: MAX_RADIUS_MM * size * sample_uniform(rng, 0.65, 0.85),
            scatter_across: sample_normal(rng),
            scatter_along: sample_normal(rng),
            sin,
            cos,
            brightness: sample_uniform(rng, 0.75, 1.2),
            baseline_slope: 0.02 * sample_normal(rng),
            water: 1.0 + 0.08 * sample_normal(rng),
            // Mould depletes the germ's oil more than the starch.
            oil: (1.0 + 0.08 * sample_normal(rng)) * (1.0 - 0.6 * mould),
            starch: (1.0 + 0.04 * sample_normal(rng)) * (1.0 - 0.2 * mould),
            mould,
            pigment: 1.0,
            spot: None,
            is_mottled: false,
            is_broken: false,
            is_touching: false,
        }
    }

    /// Applies `defect` to a flawed kernel. `Defect::Cross` also gives every kernel a variety.
    pub(crate) fn apply_defect(&mut self, defect: Defect, rng: &mut Rng) {
        let is_flawed = self.material == Material::Flawed;
        match defect {
            Defect::Spot if is_flawed => {
                let radius = 0.65 * rng.f64().sqrt();
                let (sin, cos) = (TAU * rng.f64()).sin_cos();
                self.spot = Some(EllipsePoint { major: radius * cos, minor: radius * sin });
            }
            Defect::Mottle => self.is_mottled = is_flawed,
            Defect::Break => self.is_broken = is_flawed,
            Defect::Cross => {
                let is_oily = rng.bool();
                self.oil *= if is_oily { 1.7 } else { 1.0 };
                self.pigment = if is_oily == is_flawed { 1.0 } else { 0.3 };
            }
            Defect::Mould | Defect::Spot => {}
        }
    }

    /// Multiplies both radii by `factor`.
    pub(crate) fn scale(&mut self, factor: f64) {
        self.major_radius_mm *= factor;
        self.minor_radius_mm *= factor;
    }

    /// Computes the reflectance inside the mould spot at wavelength `nm`.
    pub(crate) fn compute_spot_reflectance(&self, nm: f64) -> f64 {
        Self { mould: 1.0, oil: 0.4 * self.oil, starch: 0.8 * self.starch, ..self.clone() }
            .compute_reflectance(nm)
    }

    /// Samples the kernel at a belt point. Returns `None` outside the kernel.
    pub(crate) fn sample_surface(&self, across_mm: f64, along_mm: f64) -> Option<SurfaceSample> {
        let point = self.to_ellipse_point(across_mm, along_mm);
        let EllipsePoint { major, minor } = point;
        let radius_squared = point.radius_squared();
        if radius_squared >= 1.0 || self.is_broken && major > 0.0 && minor > -0.4 {
            return None;
        }
        let wave = |mm: f64| (TAU * mm / MOTTLE_PERIOD_MM).sin();
        let mottle = if self.is_mottled {
            1.0 + 0.25 * wave(major * self.major_radius_mm) * wave(minor * self.minor_radius_mm)
        } else {
            1.0
        };
        let is_spot = self.spot.is_some_and(|spot| {
            EllipsePoint { major: major - spot.major, minor: minor - spot.minor }.radius_squared()
                < SPOT_AREA_FRACTION
        });
        // The surface is convex, so it darkens towards the rim.
        Some(SurfaceSample { shading: (1.0 - 0.35 * radius_squared) * mottle, is_spot })
    }

    /// Returns whether any of 96 points on this kernel's outline lies inside `other`.
    pub fn intersects(&self, other: &Self) -> bool {
        (0..96).map(|step| (TAU * f64::from(step) / 96.0).sin_cos()).any(|(sin, cos)| {
            let major = cos * self.major_radius_mm;
            let minor = sin * self.minor_radius_mm;
            let x = major * self.cos - minor * self.sin;
            let y = major * self.sin + minor * self.cos;
            other.compute_normalized_radius_squared(self.across_mm + x, self.along_mm + y) < 1.0
        })
    }

    /// Computes the reflectance at the centre, by Beer's law over the pigment and the O-H and C-H
    /// overtone bands.
    pub(crate) fn compute_reflectance(&self, nm: f64) -> f64 {
        let band = |centre: f64, width: f64| (-((nm - centre) / width).powi(2) / 2.0).exp();
        let water = self.water * (0.05 * band(970.0, 35.0) + 0.5 * band(1450.0, 55.0));
        let oil = self.oil * (0.14 * band(1210.0, 25.0) + 0.2 * band(1720.0, 35.0));
        let starch = self.starch * (0.1 * band(1190.0, 50.0) + 0.45 * band(1570.0, 110.0));
        let colour = if nm < 700.0 { self.pigment * 0.8 * band(450.0, 50.0) } else { 0.0 };
        let maize = colour + water + oil + starch + self.mould * 0.25 * band(900.0, 130.0);
        let material_absorbance = match self.material {
            Material::Sound | Material::Mouldy | Material::Flawed => maize,
            // Melanin's absorbance decreases with wavelength.
            Material::Black => 0.3 * maize + 1.9 - 0.7 * (nm - 950.0) / 750.0,
            // More oil, little starch, and the N-H bands of protein.
            Material::Soybean => {
                water
                    + 1.8 * oil
                    + 0.4 * starch
                    + 0.25 * band(1510.0, 35.0)
                    + 0.04 * band(1020.0, 30.0)
            }
            Material::Stone => 0.4 + 0.1 * band(1410.0, 15.0),
        };
        let absorbance = material_absorbance + self.baseline_slope * (nm - 1300.0) / 400.0;
        0.6 * self.brightness * (-absorbance).exp()
    }

    /// Computes the squared elliptical radius of a belt point: 0 at the centre, 1 on the outline.
    pub fn compute_normalized_radius_squared(&self, across_mm: f64, along_mm: f64) -> f64 {
        self.to_ellipse_point(across_mm, along_mm).radius_squared()
    }

    fn to_ellipse_point(&self, across_mm: f64, along_mm: f64) -> EllipsePoint {
        let x = across_mm - self.across_mm;
        let y = along_mm - self.along_mm;
        EllipsePoint {
            major: (x * self.cos + y * self.sin) / self.major_radius_mm,
            minor: (y * self.cos - x * self.sin) / self.minor_radius_mm,
        }
    }
}
