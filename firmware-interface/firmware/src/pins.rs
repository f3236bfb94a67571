//! GPIO pin assignments. `docs/firmware.md` lists them in a table.

use firmware_interface::Outputs;
use stm32f4::stm32f405::{GPIOA, GPIOB, GPIOC, RCC};

use crate::clocks::enable_peripheral_clocks;

pub const VALVE_COUNT: u16 = 32;

const FEED_PIN: u32 = 8;
const PRODUCT_OK_PIN: u32 = 11;
/// The five inputs are on this pin of port A and the next four.
const FIRST_INPUT_PIN: u8 = 2;
/// `MODER` value that sets all 16 pins of a port to output mode (`0b01`).
const ALL_OUTPUTS: u32 = 0x5555_5555;

pub struct Pins<'a> {
    a: &'a GPIOA,
    b: &'a GPIOB,
    c: &'a GPIOC,
    outputs: Outputs,
}

impl<'a> Pins<'a> {
    /// Every output starts low.
    pub fn new(rcc: &RCC, a: &'a GPIOA, b: &'a GPIOB, c: &'a GPIOC) -> Self {
        enable_peripheral_clocks(rcc.ahb1enr(), |w| {
            w.gpioaen().enabled().gpioben().enabled().gpiocen().enabled()
        });
        // SAFETY: every pair of bits is a valid mode or pull.
        unsafe {
            b.pupdr().write(|w| w.bits(0));
            b.moder().write(|w| w.bits(ALL_OUTPUTS));
            c.moder().write(|w| w.bits(ALL_OUTPUTS));
        }
        for pin in FIRST_INPUT_PIN..FIRST_INPUT_PIN + 5 {
            a.pupdr().modify(|_, w| w.pupdr(pin).pull_up());
        }
        // The encoder goes to TIM5, and the serial link to USART1.
        a.afrl().modify(|_, w| w.afrl0().af2().afrl1().af2());
        a.afrh().modify(|_, w| w.afrh9().af7().afrh10().af7());
        a.moder().modify(|_, w| {
            w.moder0().alternate().moder1().alternate().moder9().alternate().moder10().alternate();
            w.moder8().output().moder11().output()
        });
        Self { a, b, c, outputs: Outputs::default() }
    }

    /// Returns the inverted pin levels. Sensors are active low, so a broken wire reads as a fault.
    pub fn read_inputs(&self) -> u16 {
        (!self.a.idr().read().bits() >> FIRST_INPUT_PIN & 0x1F) as u16
    }

    pub fn differs_from(&self, outputs: Outputs) -> bool {
        outputs != self.outputs
    }

    pub fn set(&mut self, outputs: Outputs) {
        let valves = outputs.valves.0[0];
        let signals =
            u32::from(outputs.feed) << FEED_PIN | u32::from(outputs.product_ok) << PRODUCT_OK_PIN;
        // SAFETY: each of a port's low 16 bits is a pin's level, and any value is valid.
        unsafe {
            self.b.odr().write(|w| w.bits(valves & 0xFFFF));
            self.c.odr().write(|w| w.bits(valves >> 16));
            self.a.odr().write(|w| w.bits(signals));
        }
        self.outputs = outputs;
    }
}
