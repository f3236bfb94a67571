//! The system clock, the microsecond timer, the encoder counter and the hardware watchdog.

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;
use cortex_m_rt::exception;
use stm32f4::stm32f405::Peripherals;
use stm32f4::{Readable, Reg, W, Writable};

const QEMU: bool = cfg!(feature = "qemu");
/// The host's clock sync assumes crystal accuracy. The internal oscillator drifts too much.
const CRYSTAL_MHZ: u8 = 8;
pub const APB2_HZ: u32 = 84_000_000;
const TIMER_MHZ: u16 = if QEMU { 1000 } else { 84 };
/// QEMU has no encoder mode, so a free-running timer simulates 20,000 encoder counts per second.
const QEMU_ENCODER_PRESCALER: u16 = 50_000 - 1;

pub struct Clocks<'a>(&'a Peripherals);

impl<'a> Clocks<'a> {
    pub fn start(chip: &'a Peripherals, mut systick: SYST) -> Self {
        if QEMU {
            systick.set_clock_source(SystClkSource::Core);
            systick.set_reload(168_000_000 / 5_000 - 1);
            systick.enable_interrupt();
            systick.enable_counter();
        } else {
            configure_pll(chip);
            // 32 kHz / 4 / 160: a main loop that hangs is reset in about 20 ms.
            chip.IWDG.kr().write(|w| w.key().start());
            chip.IWDG.kr().write(|w| w.key().unlock());
            chip.IWDG.rlr().write(|w| w.rl().set(160));
        }
        enable_peripheral_clocks(chip.RCC.apb1enr(), |w| w.tim2en().enabled().tim5en().enabled());

        chip.TIM2.psc().write(|w| w.psc().set(TIMER_MHZ - 1));
        chip.TIM2.egr().write(|w| w.ug().set_bit());
        chip.TIM2.cr1().write(|w| w.cen().set_bit());

        if QEMU {
            chip.TIM5.psc().write(|w| w.psc().set(QEMU_ENCODER_PRESCALER));
        }
        chip.TIM5.ccmr1_input().write(|w| w.cc1s().ti1().cc2s().ti2().ic1f().set(3).ic2f().set(3));
        chip.TIM5.smcr().write(|w| w.sms().encoder_mode_3());
        chip.TIM5.cr1().write(|w| w.cen().set_bit());
        Self(chip)
    }

    pub fn now_us(&self) -> u32 {
        self.0.TIM2.cnt().read().bits()
    }

    pub fn read_encoder(&self) -> u32 {
        self.0.TIM5.cnt().read().bits()
    }

    pub fn feed_watchdog(&self) {
        if !QEMU {
            self.0.IWDG.kr().write(|w| w.key().feed());
        }
    }

    /// Under QEMU, waits for an interrupt to save host CPU time. On hardware, returns immediately.
    pub fn wait_for_interrupt(&self) {
        if QEMU {
            cortex_m::asm::wfi();
        }
    }
}

/// Sets enable bits in an RCC `register`, and returns once those peripherals accept accesses.
///
/// An access within a few bus cycles of the enable is lost (ST erratum ES0182, "Delay after an RCC
/// peripheral clock enabling"). The erratum's workaround is a DSB.
pub fn enable_peripheral_clocks<R: Readable + Writable>(
    register: &Reg<R>,
    set_bits: impl FnOnce(&mut W<R>) -> &mut W<R>,
) {
    register.modify(|_, w| set_bits(w));
    cortex_m::asm::dsb();
}

fn configure_pll(chip: &Peripherals) {
    let rcc = &chip.RCC;
    rcc.cr().modify(|_, w| w.hseon().on());
    while rcc.cr().read().hserdy().is_not_ready() {}
    // SAFETY: 2 MHz into the PLL and 336 MHz out of it are within the ranges that RM0090 allows.
    rcc.pllcfgr().write(|w| unsafe {
        w.pllsrc().hse().pllm().bits(CRYSTAL_MHZ / 2).plln().bits(168).pllp().div2().pllq().bits(7)
    });
    rcc.cr().modify(|_, w| w.pllon().on());
    while rcc.cr().read().pllrdy().is_not_ready() {}
    chip.FLASH.acr().write(|w| w.latency().ws5().icen().set_bit().dcen().set_bit());
    rcc.cfgr().modify(|_, w| w.ppre1().div4().ppre2().div2());
    rcc.cfgr().modify(|_, w| w.sw().pll());
    while !rcc.cfgr().read().sws().is_pll() {}
}

/// Empty handler: the interrupt only wakes the CPU from `wfi`.
#[exception]
fn SysTick() {}
