//! seedsort's valve board on an STM32F405: 32 valves, an encoder and a serial link.
//!
//! All logic is in `firmware_interface::Board`. This crate only handles the serial and GPIO I/O.

#![no_std]
#![no_main]

mod clocks;
mod pins;
mod uart;

use core::panic::PanicInfo;

use cortex_m::peripheral::SCB;
use cortex_m_rt::{ExceptionFrame, entry, exception};
use firmware_interface::{Board, Sensors, frame};
use stm32f4::stm32f405::Peripherals;

use clocks::Clocks;
use pins::Pins;
use uart::Uart;

#[entry]
fn main() -> ! {
    let chip = Peripherals::take().expect("taken once");
    let core = cortex_m::Peripherals::take().expect("taken once");
    let mut pins = Pins::new(&chip.RCC, &chip.GPIOA, &chip.GPIOB, &chip.GPIOC);
    let clocks = Clocks::start(&chip, core.SYST);
    let mut uart = Uart::new(&chip.RCC, &chip.USART1);
    let read_sensors = |pins: &Pins| Sensors {
        now_us: clocks.now_us(),
        encoder: clocks.read_encoder(),
        inputs: pins.read_inputs(),
    };
    let (mut board, mut receiver) =
        (Board::new(pins::VALVE_COUNT, read_sensors(&pins)), frame::Receiver::default());
    loop {
        let sensors = read_sensors(&pins);
        let outputs = board.step(sensors);
        if pins.differs_from(outputs) {
            trace(&chip, 0, sensors.now_us);
            pins.set(outputs);
        }
        if let Some(words) = core::iter::from_fn(uart::receive).find_map(|byte| receiver.push(byte))
        {
            // Sample again, so that the status timestamp is not earlier than the request's arrival.
            let sensors = read_sensors(&pins);
            board.step(sensors);
            trace(&chip, 1, sensors.now_us);
            if let Some(status) = board.handle_request(&words) {
                uart.queue(&frame::encode(&status));
            }
        }
        if !uart.transmit() {
            clocks.wait_for_interrupt();
        }
        clocks.feed_watchdog();
    }
}

/// Writes `now_us` to an RTC backup register under QEMU, which logs writes to unimplemented
/// devices. Tests read the board's clock from that log: `register` is 0 for an output change, and 1
/// for a request.
fn trace(chip: &Peripherals, register: usize, now_us: u32) {
    if cfg!(feature = "qemu") {
        chip.RTC.bkpr(register).write(|w| w.bkp().set(now_us));
    }
}

/// A reset makes every pin high-impedance, and the drivers' pull-downs then close the valves.
#[panic_handler]
fn panic(_: &PanicInfo) -> ! {
    SCB::sys_reset()
}

#[exception]
unsafe fn HardFault(_: &ExceptionFrame) -> ! {
    SCB::sys_reset()
}
