//! The serial link, 8N1. Bytes are received by interrupt and sent from the main loop, so neither
//! delays a valve edge.

use core::cell::RefCell;

use cortex_m::interrupt::{Mutex, free};
use cortex_m::peripheral::NVIC;
use firmware_interface::frame::MAX_FRAME_BYTES;
use heapless::Deque;
use stm32f4::stm32f405::{self, Interrupt, RCC, interrupt};

use crate::clocks::{APB2_HZ, enable_peripheral_clocks};

const BAUD: u32 = 921_600;
const DIVISOR: u16 = (APB2_HZ / BAUD) as u16;

type Bytes = Deque<u8, { 2 * MAX_FRAME_BYTES }>;

static RECEIVED: Mutex<RefCell<Bytes>> = Mutex::new(RefCell::new(Deque::new()));

pub struct Uart<'a> {
    port: &'a stm32f405::USART1,
    transmit_queue: Bytes,
}

impl<'a> Uart<'a> {
    pub fn new(rcc: &RCC, port: &'a stm32f405::USART1) -> Self {
        enable_peripheral_clocks(rcc.apb2enr(), |w| w.usart1en().enabled());
        // SAFETY: with 16 samples a bit, the whole register is the clock's divisor.
        port.brr().write(|w| unsafe { w.bits(DIVISOR) });
        port.cr1().write(|w| w.ue().set_bit().te().set_bit().re().set_bit().rxneie().set_bit());
        // SAFETY: no critical section here relies on this interrupt being masked.
        unsafe { NVIC::unmask(Interrupt::USART1) };
        Self { port, transmit_queue: Deque::new() }
    }

    /// Queues `frame` for transmission. Bytes that do not fit are dropped, and the host retries.
    pub fn queue(&mut self, frame: &[u8]) {
        frame.iter().for_each(|&byte| _ = self.transmit_queue.push_back(byte));
    }

    /// Writes bytes while the transmit register is empty. Returns whether any remain queued.
    pub fn transmit(&mut self) -> bool {
        while !self.transmit_queue.is_empty() && self.port.sr().read().txe().bit_is_set() {
            let byte = self.transmit_queue.pop_front().unwrap_or_default();
            self.port.dr().write(|w| w.dr().set(byte.into()));
        }
        !self.transmit_queue.is_empty()
    }
}

pub fn receive() -> Option<u8> {
    free(|section| RECEIVED.borrow(section).borrow_mut().pop_front())
}

#[interrupt]
fn USART1() {
    // SAFETY: only this handler reads the data register, and reading the status changes nothing
    // else.
    let port = unsafe { stm32f405::USART1::steal() };
    // Reading the status and then the data also clears an overrun.
    let status = port.sr().read();
    if status.rxne().bit_is_set() || status.ore().bit_is_set() {
        let [byte, _] = port.dr().read().dr().bits().to_le_bytes();
        free(|section| _ = RECEIVED.borrow(section).borrow_mut().push_back(byte));
    }
}
